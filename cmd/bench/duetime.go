package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/duetime/duetime/jobs"
)

const token = "benchmark-token-0123456789"

// A system is something that calls a receiver back later.
type system interface {
	// schedule asks for callbacks with the ids from first on, at one instant.
	schedule(url string, first, count int, due time.Time)
	move(id int, due time.Time)
	stop()
}

// duetime is `duetime serve`, as its own process with its default settings.
type duetime struct {
	*bench
	database
	process *exec.Cmd
	address string
	token   string
	log     string // the file of its standard error
	client  *http.Client
	// prefix starts its keys, and extra is further JSON members for its tasks.
	prefix, extra string
}

func (b *bench) duetime(env ...string) *duetime { return b.duetimeOn(b.database(), env...) }

func (b *bench) duetimeOn(d database, env ...string) *duetime {
	s := &duetime{
		bench: b, database: d, address: freeAddress(), token: token, log: filepath.Join(b.dir, d.name+".log"),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}},
	}
	s.process = exec.Command(filepath.Join(b.dir, "duetime"), "serve")
	s.process.Env = slices.Concat(os.Environ(), []string{
		"DATABASE_URL=" + d.url, "DUETIME_LISTEN=" + s.address, "DUETIME_TOKEN=" + token, "DUETIME_DATA_DIR=" + b.dir}, env)
	s.process.Stderr = must(os.OpenFile(s.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	s.process.SysProcAttr = killedWithParent()
	check(s.process.Start())
	if !b.poll(time.Minute, func() bool { return s.try("GET /readyz", "") == nil }) {
		log.Panicf("duetime did not start:\n%s", must(os.ReadFile(s.log)))
	}
	return s
}

func (s *duetime) halt() {
	check(s.process.Process.Signal(syscall.SIGTERM))
	check(s.process.Wait())
}

func (s *duetime) stop() {
	s.halt()
	s.drop()
}

// with returns the same server, for tasks with other keys and further JSON members.
func (s *duetime) with(prefix, extra string) *duetime {
	other := *s
	other.prefix, other.extra = prefix, extra
	return &other
}

func (s *duetime) try(route, body string) error { return s.call(route, body, io.Discard) }

func (s *duetime) call(route, body string, answer io.Writer) error {
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequestWithContext(s.ctx, method, "http://"+s.address+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+s.token)
	reply, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("%s: %s: %s", route, reply.Status, must(io.ReadAll(reply.Body)))
	}
	_, err = io.Copy(answer, reply.Body)
	return err
}

func (s *duetime) send(route, format string, args ...any) {
	check(s.try(route, fmt.Sprintf(format, args...)))
}

func (s *duetime) task(url string, id int, due time.Time) string {
	return fmt.Sprintf(`{"key": "%s%d", "url": %q, "payload": {"id": %d}, "run_at": %d%s}`, s.prefix, id, url, id, due.UnixMilli(), s.extra)
}

func (s *duetime) schedule(url string, first, count int, due time.Time) {
	if count == 1 {
		check(s.try("POST /v1/tasks", s.task(url, first, due)))
		return
	}
	tasks := make([]string, count)
	for i := range tasks {
		tasks[i] = s.task(url, first+i, due)
	}
	s.sendBatches(tasks)
}

func (s *duetime) sendBatches(tasks []string) {
	for batch := range slices.Chunk(tasks, jobs.MaxBatch) {
		s.send("POST /v1/batch", `{"tasks": [%s]}`, strings.Join(batch, ","))
	}
}

func (s *duetime) move(id int, due time.Time) {
	s.send(fmt.Sprint("PATCH /v1/tasks/", s.prefix, id), `{"run_at": %d}`, due.UnixMilli())
}
