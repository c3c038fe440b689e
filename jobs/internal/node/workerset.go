package node

import (
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/duetime/duetime/jobs/internal/store"
)

// A roster is the executors that a node has at one time. It is replaced, and never changed.
type roster struct {
	workers   map[string]*worker
	names     []string // in order
	functions []store.Function
}

// workerSet is the node's executors: those that it was started with, and the stored functions, which come and go.
type workerSet struct {
	fixed map[string]*worker
	// newWorker returns a function's worker. It is nil on a node that runs none.
	newWorker func(store.Function) *worker
	logger    *slog.Logger

	current atomic.Pointer[roster]
}

func (s *workerSet) roster() *roster { return s.current.Load() }

// setFunctions takes all the functions that there are, and reports whether that has changed the roster. One goroutine calls it.
func (s *workerSet) setFunctions(functions []store.Function) (changed bool) {
	if s.newWorker == nil {
		functions = nil
	}
	if old := s.roster(); old != nil && slices.Equal(old.functions, functions) {
		return false
	}
	next := &roster{workers: maps.Clone(s.fixed), functions: functions}
	for _, f := range functions {
		if s.fixed[f.Name] != nil {
			s.logger.Warn("a function has the name of one of this node's executors, which runs its tasks here", "name", f.Name)
		} else {
			next.workers[f.Name] = s.newWorker(f)
		}
	}
	next.names = slices.AppendSeq([]string{}, maps.Keys(next.workers))
	slices.Sort(next.names)
	s.current.Store(next)
	return true
}
