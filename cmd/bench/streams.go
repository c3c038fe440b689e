package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync"
	"time"
)

// streams measures requests to schedule while log streams open, stay open and end.
func (b *bench) streams() {
	s, r, count := b.duetime(), listen(), b.n(3000)
	defer s.stop()
	defer r.close()
	s.with("followed", `, "group": "followed"`).schedule(r.url+"/", 0, count, ahead(time.Hour))
	wait := func() { time.Sleep(b.period(10 * time.Second)) }
	b.requestsDuring(s.with("warm", ""), r, func() { time.Sleep(time.Second) })
	quiet := b.requestsDuring(s.with("quiet", ""), r, wait)

	var opened, ended sync.WaitGroup
	var took [2]time.Duration
	opening := b.requestsDuring(s.with("opening", ""), r, func() {
		took[0] = timed(func() {
			opened.Add(count)
			for id := range count {
				ended.Go(func() { s.follow(fmt.Sprint("followed", id), opened.Done) })
			}
			opened.Wait()
		})
	})
	open := b.requestsDuring(s.with("open", ""), r, wait)
	ending := b.requestsDuring(s.with("ending", ""), r, func() {
		took[1] = timed(func() {
			check(s.try("DELETE /v1/groups/followed", ""))
			ended.Wait()
		})
	})

	row("A request to schedule, with 3,000 log streams open", "%s; quiet: %s", open.quantiles(), quiet.quantiles())
	row(fmt.Sprintf("The same, while they all open (%s)", show(took[0])), "%s", opening.quantiles())
	row(fmt.Sprintf("The same, while they all end (%s)", show(took[1])), "%s", ending.quantiles())
}

// requestsDuring schedules 100 tasks a second for as long as disturb takes, and returns how long each request took.
func (b *bench) requestsDuring(s *duetime, r *receiver, disturb func()) (took samples) {
	var mu sync.Mutex
	openLoop(inBackground(disturb), func(id int, _ time.Time) {
		request := timed(func() { s.schedule(r.url+"/", id, 1, ahead(time.Hour)) })
		mu.Lock()
		defer mu.Unlock()
		took = append(took, request)
	})
	return took
}

// follow reads a task's log stream to its end, on a connection that no other request waits for.
func (s *duetime) follow(key string, opened func()) {
	request := must(http.NewRequestWithContext(s.ctx, http.MethodGet, "http://"+s.address+"/v1/tasks/"+key+"/log", nil))
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(request)
	check(err)
	defer reply.Body.Close()
	opened()
	if events := must(io.ReadAll(reply.Body)); !bytes.Contains(events, []byte(`{"state":"cancelled"}`)) {
		log.Panicf("the log of %s: %s: %s", key, reply.Status, events)
	}
}
