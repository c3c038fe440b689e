// Package sandbox runs JavaScript in child processes, since no engine can be kept
// from hanging or killing the process that it is in.
//
// Each function has a child of its own, which starts with its first run and ends
// when it has been idle for a while. A child serves many runs at once, each in a
// fresh engine, so a run that waits holds only that engine's memory.
//
// A run is stopped by interrupting its engine. If that has no effect, the child is
// retired: new runs go to another, and it is killed once its other runs have ended.
package sandbox

import (
	"errors"
	"sync"
	"time"

	_ "github.com/duetime/duetime/internal/server/functions/sandbox/internal/child" // which makes this program able to be one
)

// idleLife is how long a child outlives its last run.
const idleLife = 5 * time.Second

// Pool is a node's children. The zero value has none, and is ready.
type Pool struct {
	mu      sync.Mutex
	current map[string]*process // that takes each function's new runs
	all     map[*process]*use
	closed  bool
	exits   sync.WaitGroup
}

// use is what the pool knows of a child.
type use struct {
	function string
	runs     int
	idle     *time.Timer
}

var errClosed = errors.New("the node is stopping")

// acquire returns a function's child, which stays until it is released.
func (p *Pool) acquire(function string) (*process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	child := p.current[function]
	if child == nil || child.hasEnded() {
		var err error
		if child, err = startProcess(&p.exits); err != nil {
			return nil, err
		}
		if p.all == nil {
			p.current, p.all = map[string]*process{}, map[*process]*use{}
		}
		p.current[function] = child
		p.all[child] = &use{function: function, idle: time.AfterFunc(idleLife, func() { p.endIfIdle(child) })}
	}
	p.all[child].runs++
	return child, nil
}

func (p *Pool) release(child *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if u := p.all[child]; u != nil {
		if u.runs--; u.runs == 0 && p.current[u.function] == child {
			u.idle.Reset(idleLife)
		} else if u.runs == 0 {
			p.end(child)
		}
	}
}

func (p *Pool) endIfIdle(child *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if u := p.all[child]; u != nil && u.runs == 0 {
		p.end(child)
	}
}

// retire gives a child no more runs.
func (p *Pool) retire(child *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if u := p.all[child]; u != nil && u.runs == 0 {
		p.end(child)
	} else if u != nil && p.current[u.function] == child {
		delete(p.current, u.function)
	}
}

// end is called with the lock held.
func (p *Pool) end(child *process) {
	u := p.all[child]
	if p.current[u.function] == child {
		delete(p.current, u.function)
	}
	delete(p.all, child)
	u.idle.Stop()
	child.kill()
}

// Close kills every child, and waits for them.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for child := range p.all {
		p.end(child)
	}
	p.mu.Unlock()
	p.exits.Wait()
}
