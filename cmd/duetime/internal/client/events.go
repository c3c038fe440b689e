package client

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/wait"
)

// Follow passes on a stream's server-sent events up to the one named end,
// resuming it wherever the server cuts it.
func (c *Client) Follow(ctx context.Context, path string, each func(event string, data json.RawMessage) error) error {
	for last := "0"; ; {
		stream, err := c.open(ctx, http.MethodGet, path, nil, http.Header{"Last-Event-Id": {last}})
		if err != nil {
			return err
		}
		ended, err := readEvents(bufio.NewReader(stream), &last, each)
		_ = stream.Close()
		if ended || err != nil {
			return err
		}
		if !wait.Sleep(ctx, time.Second, nil) {
			return context.Cause(ctx)
		}
	}
}

// Stream posts a request whose reply is such events. It cannot be resumed.
func (c *Client) Stream(ctx context.Context, path string, body []byte, each func(event string, data json.RawMessage) error) error {
	stream, err := c.open(ctx, http.MethodPost, path, body, http.Header{"Content-Type": {"application/json"}})
	if err != nil {
		return err
	}
	defer stream.Close()
	ended, err := readEvents(bufio.NewReader(stream), new(string), each)
	if !ended {
		return unanswered(ctx, io.ErrUnexpectedEOF)
	}
	return err
}

// readEvents moves last only past events that came whole.
func readEvents(stream *bufio.Reader, last *string, each func(string, json.RawMessage) error) (ended bool, err error) {
	for id, event := *last, ""; ; {
		line, cut := stream.ReadString('\n')
		if cut != nil {
			return false, nil //nolint:nilerr // The caller resumes.
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "id":
			id = value
		case "event":
			event = value
		case "data":
			*last = id
			if err := each(event, json.RawMessage(value)); err != nil || event == "end" {
				return true, err
			}
		}
	}
}
