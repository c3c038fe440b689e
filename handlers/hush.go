package handlers

import (
	"sync"

	"github.com/gin-gonic/gin"
)

// hushing keeps one caller from restoring the mode while another still needs the quiet.
var hushing sync.Mutex

// hushGin keeps gin from printing a warning and every route while the API's
// engine is built. The only switch is the process's mode, which is the
// application's to choose, so restore puts it back.
func hushGin() (restore func()) {
	hushing.Lock()
	if !gin.IsDebugging() {
		return hushing.Unlock
	}
	gin.SetMode(gin.ReleaseMode)
	return func() {
		gin.SetMode(gin.DebugMode)
		hushing.Unlock()
	}
}
