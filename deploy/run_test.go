package deploy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

const token = "the-token-in-the-secret"

// A node is the program, started as the kubelet would start a container of the image.
type node struct {
	t       *testing.T
	url     string
	process *exec.Cmd
}

// environment returns the variables that a container of the image has.
func environment(t *testing.T, c container, secret map[string]string) []string {
	dockerfile := check.ReadFile(t, "../Dockerfile")
	env := regexp.MustCompile(`\bDUETIME_\w+=\S+`).FindAllString(dockerfile, -1)
	for _, v := range c.Env {
		env = append(env, v.Name+"="+v.Value+secret[v.From.Secret.Key])
	}
	return env
}

// startNode changes only the address, to a free port on loopback.
func startNode(t *testing.T, program string, c container, secret map[string]string) node {
	env := environment(t, c, secret)
	args := slices.Clone(c.Args)
	listen := slices.Index(args, fmt.Sprintf("--listen=:%d", c.Ports[0].Number))
	check.True(t, listen >= 0, "%q does not listen on the container's port", args)
	args[listen] = "--listen=127.0.0.1:0"

	// The root is read-only, so the server must get by without writing a file.
	files := t.TempDir()
	log := check.Must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	process := exec.CommandContext(t.Context(), program, args...)
	env = append(env, "DUETIME_DATA_DIR="+filepath.Join(files, "data"), "TMPDIR="+filepath.Join(files, "tmp"))
	process.Env, process.Dir, process.Stderr = env, files, log
	check.OK(t, process.Start())
	t.Cleanup(func() {
		_ = process.Wait() // It has been stopped, or killed.
		written, _ := os.ReadDir(files)
		check.Equal(t, "the files that it wrote", len(written), 0)
	})
	var ready [][]byte
	check.Eventually(t, "the node to start", func() bool {
		text, _ := os.ReadFile(log.Name())
		check.True(t, !regexp.MustCompile(`(?m)^(duetime|panic): `).Match(text), "the node did not start:\n%s", text)
		ready = regexp.MustCompile(`is ready","url":"([^"]+)`).FindSubmatch(text)
		return ready != nil
	})
	return node{t, string(ready[1]), process}
}

func (n node) call(method, path, token, body string) check.Reply {
	request := check.Must(http.NewRequestWithContext(n.t.Context(), method, n.url+path, strings.NewReader(body)))
	if request.Close = true; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return check.Send(n.t, http.DefaultTransport, request)
}

func (n node) status(path, token string) int { return n.call(http.MethodGet, path, token, "").Status }

func TestTheRenderedPodsUpgradeAnswerTheirProbesRunATaskAndDrain(t *testing.T) {
	objects := render(t, monitored+`
env: {DUETIME_WEBHOOK_ALLOW: 127.0.0.0/8, DUETIME_WEBHOOK_HOST_LIMIT: 1000000, DUETIME_NO_ORDERS: true}
worker: {queues: [webhook, reports]}`)
	program := filepath.Join(t.TempDir(), "duetime")
	check.Output(t, exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", program, "../cmd/duetime"))
	pool := jobstest.Database(t)
	secret := map[string]string{"DATABASE_URL": pool.Config().ConnString(), "DUETIME_TOKEN": token}
	// A stored database of the last release, whose node outlives the test, as an old pod outlives the start of a rolling update.
	stored := check.ReadFile(t, "../internal/testing/releases/testdata/format-027.dump")
	conn := check.Must(pgx.Connect(t.Context(), secret["DATABASE_URL"]))
	check.Must(conn.Exec(t.Context(), "DROP SCHEMA duetime CASCADE;\n"+stored+`;
		UPDATE duetime.node SET died_at = NULL, expires_at = now() + interval '1 hour';
		TRUNCATE duetime.river_job, duetime.schedule CASCADE`))
	check.OK(t, conn.Close(t.Context()))

	job := objects["Job/duetime-migrate"]
	check.Equal(t, "when the Job runs", job.Metadata.Annotations["helm.sh/hook"], "pre-upgrade")
	migrate := exec.CommandContext(t.Context(), program, job.Spec.Template.Spec.Containers[0].Args...)
	migrate.Env = environment(t, job.Spec.Template.Spec.Containers[0], secret)
	check.Output(t, migrate)

	nodes, scrape := map[string]node{}, objects["PodMonitor/duetime"].Spec.Endpoints[0]
	for _, role := range []string{"worker", "api"} {
		c := objects["Deployment/duetime-"+role].Spec.Template.Spec.Containers[0]
		n := startNode(t, program, c, secret)
		for _, p := range []probe{c.Liveness, c.Readiness} {
			check.Equal(t, "the port of "+p.Get.Path, p.Get.Port, c.Ports[0].Name)
			check.Equal(t, role+"'s "+p.Get.Path, n.status(p.Get.Path, ""), http.StatusOK)
		}
		check.Equal(t, "the port that is scraped", scrape.Port, c.Ports[0].Name)
		check.Equal(t, role+"'s metrics", n.status(scrape.Path, token), http.StatusOK)
		check.Equal(t, role+" serves the API", n.status("/v1/tasks", token) == http.StatusOK, role == "api")
		nodes[role] = n
	}

	reportTo, answer := make(chan string, 1), make(chan struct{})
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		reportTo <- r.Header.Get("Duetime-Report")
		select {
		case <-answer:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(receiver.Close)
	api, worker := nodes["api"], nodes["worker"]
	task := fmt.Sprintf(`{"key": "k", "url": %q, "queue": "reports", "async": true}`, receiver.URL)
	check.Equal(t, "the task's status", api.call(http.MethodPost, "/v1/tasks", token, task).Status, http.StatusCreated)
	report := check.Receive(t, "the callback", reportTo)
	check.True(t, strings.HasPrefix(report, "http://duetime.ops.svc:8080/"), "a report goes to %s, and not to the Service", report)

	// While it drains, a worker is alive and not ready.
	c := objects["Deployment/duetime-worker"].Spec.Template.Spec.Containers[0]
	check.OK(t, worker.process.Process.Signal(syscall.SIGTERM))
	check.Eventually(t, "the worker to be not ready", func() bool {
		return worker.status(c.Readiness.Get.Path, "") == http.StatusServiceUnavailable
	})
	check.Equal(t, "its liveness", worker.status(c.Liveness.Get.Path, ""), http.StatusOK)
	close(answer)
	check.OK(t, worker.process.Wait())
	check.Contains(t, "the task", api.call(http.MethodGet, "/v1/tasks/k", token, "").Body, `"state":"succeeded"`)
}
