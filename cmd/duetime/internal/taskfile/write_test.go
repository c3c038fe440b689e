package taskfile_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/duetime/duetime/cmd/duetime/internal/taskfile"
	"github.com/duetime/duetime/internal/testing/check"
)

func export(t *testing.T, newWriter func(io.Writer) *taskfile.Writer, task []byte) *bytes.Buffer {
	t.Helper()
	var file bytes.Buffer
	w := newWriter(&file)
	check.OK(t, w.Write(task))
	check.OK(t, w.Flush())
	return &file
}

func onlyRow(t *testing.T, file io.Reader) taskfile.Row {
	t.Helper()
	var rows []taskfile.Row
	for row, err := range taskfile.Read(file, taskfile.Options{}) {
		check.OK(t, err)
		rows = append(rows, row)
	}
	check.Equal(t, "the number of rows", len(rows), 1)
	return rows[0]
}

func TestAnExportImportsAsTheSameTask(t *testing.T) {
	const want = `{"key":"订单:1","run_at":"2027-01-01T00:00:00.000Z","url":"https://shop.example/a","method":"PUT",` +
		`"headers":{"A":"b"},"payload":{"b":9007199254740993, "a":1.10,"c":"<&>"},"group":"007","queue":"q","priority":2,` +
		`"retry":{"max_attempts":3},"timeout":"30s","expires_after":"1h","after":["x"],"when":"failed","async":true}`
	stored := `{"id":7,"executor":"webhook","state":"failed","attempts":3,"last_error":"410","finished_at":null,"node":"n",` + want[1:]
	for _, newWriter := range []func(io.Writer) *taskfile.Writer{taskfile.NewCSVWriter, taskfile.NewJSONLinesWriter} {
		row := onlyRow(t, export(t, newWriter, []byte(stored)))
		check.Equal(t, "the request", request(row), want)
		check.Equal(t, "finished", row.Finished, true)
	}
}

func TestAPayloadOfSeveralLinesStaysOneTask(t *testing.T) {
	task := []byte("{\"key\":\"a\",\"url\":\"u\",\"payload\":[1,\r\n2]}")
	wantResults(t, export(t, taskfile.NewCSVWriter, task), "2 "+string(task))
	wantResults(t, export(t, taskfile.NewJSONLinesWriter, task), `1 {"key":"a","url":"u","payload":[1,  2]}`)
}

func FuzzTextStaysTextInASpreadsheetAndComesBack(f *testing.F) {
	for _, seed := range []string{"=1+1", "+1", "-1", "@A1", "\t=1", "'=1", "''", "'tis", " a ", " ", "1.23E+15", "a\r\nb\r", `"`, `\N`, "NULL", "null", "'null"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		type task struct {
			Key  string `json:"key"`
			URL  string `json:"url"`
			Body string `json:"body"`
		}
		text = strings.ToValidUTF8(text, "?")
		if text == "" {
			return
		}
		data := check.Must(json.Marshal(task{text, "u", text}))
		file := export(t, taskfile.NewCSVWriter, data)
		records, err := csv.NewReader(bytes.NewReader(file.Bytes())).ReadAll()
		if err != nil || strings.ContainsAny(records[1][0][:1], "=+-@\t\r") {
			t.Fatalf("%q is written as %q: %v", text, records, err)
		}
		check.Equal(t, "the task that came back", request(onlyRow(t, file)), string(data))
	})
}
