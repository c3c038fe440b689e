package node

import (
	"cmp"
	"slices"
	"sync"

	"github.com/duetime/duetime/jobs/internal/store"
)

// queueSet is the queues that the node works. The [queueFollower] changes it while the other parts read it.
type queueSet struct {
	mu     sync.RWMutex
	byName map[string]*queue
}

func newQueueSet() *queueSet { return &queueSet{byName: make(map[string]*queue)} }

func (s *queueSet) get(name string) (*queue, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	q, ok := s.byName[name]
	return q, ok
}

func (s *queueSet) add(q *queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName[q.base.Queue] = q
}

func (s *queueSet) remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byName, name)
}

// describe returns the queues as the cluster is to see them, in order of name.
func (s *queueSet) describe() []store.NodeQueue {
	s.mu.RLock()
	defer s.mu.RUnlock()
	descriptions := make([]store.NodeQueue, 0, len(s.byName))
	for _, q := range s.byName {
		descriptions = append(descriptions, q.describe())
	}
	slices.SortFunc(descriptions, func(a, b store.NodeQueue) int { return cmp.Compare(a.Name, b.Name) })
	return descriptions
}

// sizes returns how many of River's workers each queue needs.
func (s *queueSet) sizes() map[string]int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sizes := make(map[string]int, len(s.byName))
	for name, q := range s.byName {
		sizes[name] = q.size()
	}
	return sizes
}
