package local

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// New ports come from below the range that systems give to outgoing connections,
// one of which could otherwise take ours while the server is stopped.
const firstPort, portCount = 20000, 12000

// choosePort returns the port of the last start if it is free, else a new one.
func (c *cluster) choosePort() (int, error) {
	if port := c.savedPort(); port != 0 && tryPort(port) == nil {
		return port, nil
	}
	var err error
	for range 100 {
		port := firstPort + rand.IntN(portCount)
		if err = tryPort(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free loopback port: %w", err)
}

// savedPort returns the port of the last start, or 0.
func (c *cluster) savedPort() int {
	text, _ := os.ReadFile(filepath.Join(c.dataDir(), portFile))
	port, _ := strconv.Atoi(string(text))
	return port
}

func (c *cluster) savePort(port int) error {
	if port == c.savedPort() {
		return nil
	}
	return c.writeFile(c.dataDir(), portFile, strconv.Itoa(port))
}

// tryPort reports whether a server could listen on port. It holds off forks,
// since a child would share the socket and keep PostgreSQL from the port.
func tryPort(port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
}
