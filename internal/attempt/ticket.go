package attempt

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"

	"github.com/duetime/duetime/internal/postgres"
)

// SignTicket returns the ticket (see db/sql/tickets.sql) of the attempt at a task that started at an instant, in Unix microseconds.
func SignTicket(key []byte, task, startedAt int64) string {
	attempt := fmt.Appendf(nil, "%d-%d-", task, startedAt)
	mac := hmac.New(sha256.New, key)
	mac.Write(attempt)
	return fmt.Sprintf("%s%x", attempt, mac.Sum(nil))
}

// TicketTx is the transaction of a function's attempt. Its role has no rights on
// duetime's tables, so adding and cancelling a task in it show the attempt's ticket.
type TicketTx struct {
	postgres.DB
	Ticket string
}
