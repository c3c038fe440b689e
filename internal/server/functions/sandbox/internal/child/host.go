package child

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/text/encoding/charmap"

	"github.com/duetime/duetime/internal/server/functions/sandbox/internal/wire"
)

// host is the engine's one way out. Only the files of js hold it. Each argument
// is text, with bytes in base64, and the first names the operation.
func (r *run) host(given []any) (any, error) {
	var args [4]string
	for i, value := range given[:min(len(given), len(args))] {
		args[i], _ = value.(string)
	}
	switch operation := args[0]; operation {
	case "part":
		if part := r.child.parts[args[1]]; part != nil {
			made, err := part.evaluate(r.vm) // The engine cannot be handed a function, so that has left itself in a global.
			made.Free()
			return nil, err
		}
	case "call":
		return nil, r.call(args[1], args[2], args[3])
	case "abort":
		id, err := strconv.ParseUint(args[1], 10, 32)
		r.send(wire.Message{Kind: wire.Abort, Call: uint32(id)})
		return nil, err
	case "log":
		line := wire.Line{Text: args[2]}
		err := line.Level.UnmarshalText([]byte(args[1]))
		r.output.log(line)
		return nil, err
	case "progress":
		var step wire.Step
		err := json.Unmarshal([]byte(args[1]), &step)
		r.output.progress(step)
		return nil, err
	case "end":
		if r.ending == nil {
			r.ending = new(wire.Ending)
			return nil, json.Unmarshal([]byte(args[1]), r.ending)
		}
		return nil, nil
	case "decode":
		return decode(args[1], args[2])
	case "latin1": // A character for each byte. To the web's standards, that name means another character set.
		return decodeWith(charmap.ISO8859_1, args[1])
	case "encode":
		return toBase64([]byte(args[1])), nil
	case "random":
		return random(args[1])
	case "digest":
		return digest(args[1], args[2], nil)
	case "hmac":
		return digest(args[1], args[2], &args[3])
	case "url":
		return parseURL(args[1], args[2], args[3])
	}
	return nil, fmt.Errorf("the sandbox has no operation %q", args[0])
}

func (r *run) call(number, operation, request string) error {
	id, err := strconv.ParseUint(number, 10, 32)
	switch {
	case err != nil || r.open == wire.MaxOpenCalls || r.ending != nil:
		return errors.New("no more calls can be made")
	case len(request) > maxCallBytes:
		return fmt.Errorf("%s: %d bytes is over the limit of %d MiB", operation, len(request), maxCallBytes>>20)
	}
	r.open++
	r.send(wire.Message{Kind: wire.Call, Call: uint32(id), Text: []byte(operation), Body: []byte(request)})
	return nil
}
