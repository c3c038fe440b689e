package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/internal/testing/jvm"
	"github.com/duetime/duetime/jobs"
)

// pulled is the executor that workers take. Each takes it with a lease of 3 s.
const pulled = "count-pulled"

// pullForever is a worker that knows only the SQL functions, and does not renew its leases.
func pullForever() error {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	for range 4 {
		go func() {
			for {
				if pullOne(pool) != nil {
					time.Sleep(100 * time.Millisecond)
				}
			}
		}()
	}
	select {}
}

func pullOne(pool *pgxpool.Pool) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var (
		ticket string
		task   jobs.Task[effect]
	)
	err := pool.QueryRow(ctx, `SELECT ticket, key, payload::json, attempt FROM duetime.take($1, lease => '3 seconds', worker => 'go')`, pulled).
		Scan(&ticket, &task.Key, &task.Payload, &task.Attempts)
	if err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT duetime.begin_work($1)`, ticket); err != nil {
			return err
		}
		if err := raise(ctx, tx, task); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `SELECT duetime.complete($1)`, ticket)
		return err
	})
}

// A workerProgram gives the command of a worker on a database.
type workerProgram func(databaseURL string) *exec.Cmd

func goWorker(databaseURL string) *exec.Cmd {
	command := exec.Command(os.Args[0])
	command.Env = append(os.Environ(), nodeEnv+"=worker", "DATABASE_URL="+databaseURL)
	return command
}

func (c *cluster) javaWorker() workerProgram {
	check.Installed(c, "Java", jvm.Find())
	program := check.Must(countWorker())
	return program.Command
}

func (c *cluster) startWorker(command *exec.Cmd) *node {
	worker := check.Must(spawn(command, c.log))
	c.Cleanup(worker.kill)
	return worker
}

func TestAWorkerThatIsKilledOrFrozenInMidTransactionCountsOnce(t *testing.T) {
	t.Parallel()
	for _, language := range []string{"Go", "Java"} {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
			t.Run(fmt.Sprint(language, " ", signal), func(t *testing.T) {
				c, program := newCluster(t), workerProgram(goWorker)
				if language == "Java" {
					program = c.javaWorker()
				}
				c.signalWorker(program, signal)
			})
		}
	}
}

func (c *cluster) signalWorker(program workerProgram, signal syscall.Signal) {
	api, open := c.start("DUETIME_ROLE=api"), c.barrier(1)
	c.exec(`SELECT duetime.schedule('k', executor => '` + pulled + `', register => true, payload => '{"barrier": 100}', max_attempts => 1)`)
	victim := c.startWorker(program(c.postgres.URL()))
	c.awaitAtBarrier(1)
	victim.signal(signal)
	signalled := time.Now()
	open()

	// The next attempt needs the counter's row, which the victim has locked.
	other := c.startWorker(goWorker(c.postgres.URL()))
	c.await("k", jobs.Succeeded)
	c.within("the task is done by another worker after", time.Since(signalled), 6*time.Second)
	if signal == syscall.SIGSTOP {
		other.kill()
		victim.signal(syscall.SIGCONT)
		c.request(api, "POST /v1/tasks", `{"key": "next", "executor": %q, "payload": {}}`, pulled)
		c.await("next", jobs.Succeeded)
	}
	check.Equal(c, "counters raised once, by a later attempt",
		c.count(`SELECT count(*) FROM counter WHERE key = 'k' AND n = 1 AND attempt > 1`), 1)
}
