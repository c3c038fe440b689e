package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
)

// A progress reads a file, and draws how much of it has been read if standard error is a terminal.
type progress struct {
	file       *os.File
	read, size int64
	visible    bool
}

func newProgress(file *os.File, size int64) *progress {
	return &progress{file: file, size: size, visible: isatty.IsTerminal(os.Stderr.Fd())}
}

// Read takes little at a time, or a large buffer would put the bar far ahead of the work.
func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.file.Read(buffer[:min(len(buffer), 32<<10)])
	p.read += int64(n)
	return n, err
}

func (p *progress) show(rows int) {
	const width = 30
	if p.visible {
		done := min(float64(p.read)/float64(max(p.size, 1)), 1)
		fmt.Fprintf(os.Stderr, "\r[%-*s] %3.0f%%  %d rows", width, strings.Repeat("=", int(done*width)), done*100, rows)
	}
}

func (p *progress) clear() {
	if p.visible {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
