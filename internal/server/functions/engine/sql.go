package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/duetime/duetime/internal/server/strictjson"
)

// maxRows is the most bytes that one statement may return.
const maxRows = 8 << 20

var (
	errTooManyRows = fmt.Errorf("its rows are over the limit of %d MiB: add a LIMIT, or select less", maxRows>>20)
	errNoRole      = errors.New("set " + Variable + " on the nodes, to a role of its own in duetime's database that may use your tables")
)

// A statement is what the tag sql makes.
type statement struct {
	Text       string
	Parameters []parameter
}

// A parameter is a value as text, or nil for null. A JavaScript array has two forms, and the statement's types choose.
type parameter struct {
	Text  *string
	Array string
}

// rows is a statement's answer. Each value is JSON: its text, null, or for an array a list of those.
type rows struct {
	Columns []column            `json:"columns"`
	Rows    [][]json.RawMessage `json:"rows"`
	Count   int64               `json:"count"`
}

type column struct {
	Name string `json:"name"`
	// Form says how js/database.js reads the text.
	Form  string `json:"form"`
	array bool
}

func (a *execution) sql(ctx context.Context, text []byte) (json.RawMessage, error) {
	var s statement
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, err
	} else if !a.tx.database.hasRole {
		return nil, errNoRole
	} else if err := checkCommand(s.Text); err != nil {
		return nil, err
	}
	var answer rows
	err := a.tx.use(ctx, func(conn *pgx.Conn) (err error) {
		answer, err = s.run(ctx, conn)
		return err
	})
	return strictjson.Encode(answer), err
}

// checkCommand refuses a statement that would end the transaction, or leave the connection waiting.
// PostgreSQL itself refuses a second statement, and a COMMIT inside a procedure.
func checkCommand(text string) error {
	switch command := firstWord(text); command {
	case "BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT", "RELEASE", "PREPARE":
		return fmt.Errorf("%s is not allowed: the transaction commits when the function returns, and rolls back if it throws", command)
	case "COPY":
		return errors.New("COPY is not allowed: use INSERT or SELECT")
	}
	if strings.ContainsRune(text, 0) {
		return errors.New("the statement has a NUL character")
	}
	return nil
}

// firstWord returns that of a statement in upper case, past all that PostgreSQL's scanner skips: spaces, empty statements and comments, which nest.
func firstWord(text string) string {
	for depth := 0; text != ""; {
		switch {
		case strings.HasPrefix(text, "/*"):
			depth, text = depth+1, text[2:]
		case depth > 0 && strings.HasPrefix(text, "*/"):
			depth, text = depth-1, text[2:]
		case depth == 0 && strings.HasPrefix(text, "--"):
			text = strings.TrimLeftFunc(text, func(r rune) bool { return r != '\n' && r != '\r' })
		case depth > 0 || text[0] <= ' ' || text[0] == ';':
			text = text[1:]
		default:
			return strings.ToUpper(text[:len(text)-len(strings.TrimLeftFunc(text, unicode.IsLetter))])
		}
	}
	return ""
}

func (s statement) run(ctx context.Context, conn *pgx.Conn) (rows, error) {
	values, err := s.values(ctx, conn.PgConn())
	if err != nil {
		return rows{}, err
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	reader := conn.PgConn().ExecParams(ctx, s.Text, values, nil, nil, nil)
	answer := rows{Columns: []column{}, Rows: [][]json.RawMessage{}}
	for _, field := range reader.FieldDescriptions() {
		answer.Columns = append(answer.Columns, columnOf(conn.TypeMap(), field))
	}
	for size := 0; reader.NextRow(); {
		row := make([]json.RawMessage, len(answer.Columns))
		for i, value := range reader.Values() {
			row[i] = answer.Columns[i].read(conn.TypeMap(), value)
			size += len(row[i]) + 1
		}
		if size += 16; size > maxRows { // which counts an empty row too
			abort()
			_, _ = reader.Close()
			return rows{}, errTooManyRows
		}
		answer.Rows = append(answer.Rows, row)
	}
	tag, err := reader.Close()
	answer.Count = tag.RowsAffected()
	return answer, err
}

// values asks for the parameters' types only if an array is among them.
func (s statement) values(ctx context.Context, conn *pgconn.PgConn) ([][]byte, error) {
	var types []uint32
	if slices.ContainsFunc(s.Parameters, func(p parameter) bool { return p.Array != "" }) {
		described, err := conn.Prepare(ctx, "", s.Text, nil)
		if err != nil {
			return nil, err
		}
		types = described.ParamOIDs
	}
	values := make([][]byte, len(s.Parameters))
	for i, p := range s.Parameters {
		if p.Array != "" && i < len(types) && types[i] != pgtype.JSONOID && types[i] != pgtype.JSONBOID {
			values[i] = []byte(p.Array)
		} else if p.Text != nil {
			values[i] = append([]byte{}, *p.Text...)
		}
	}
	return values, nil
}

func columnOf(types *pgtype.Map, field pgconn.FieldDescription) column {
	c, oid := column{Name: field.Name}, field.DataTypeOID
	if known, ok := types.TypeForOID(oid); ok {
		if codec, isArray := known.Codec.(*pgtype.ArrayCodec); isArray {
			c.array, oid = true, codec.ElementType.OID
		}
	}
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.OIDOID, pgtype.Float4OID, pgtype.Float8OID:
		c.Form = "number"
	case pgtype.Int8OID:
		c.Form = "bigint"
	case pgtype.BoolOID:
		c.Form = "boolean"
	case pgtype.JSONOID, pgtype.JSONBOID:
		c.Form = "json"
	case pgtype.ByteaOID:
		c.Form = "bytes"
	case pgtype.TimestamptzOID:
		c.Form = "instant"
	}
	return c
}

func (c column) read(types *pgtype.Map, text []byte) json.RawMessage {
	var array pgtype.Array[*string]
	switch {
	case text == nil:
		return json.RawMessage("null")
	case c.array && types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, text, &array) == nil:
		return nest(array.Elements, array.Dims)
	}
	return strictjson.Encode(string(text))
}

// nest writes an array's elements as lists within lists.
func nest(elements []*string, dimensions []pgtype.ArrayDimension) json.RawMessage {
	if len(dimensions) <= 1 {
		return strictjson.Encode(append([]*string{}, elements...))
	}
	var lists []json.RawMessage
	for part := range slices.Chunk(elements, len(elements)/int(dimensions[0].Length)) {
		lists = append(lists, nest(part, dimensions[1:]))
	}
	return strictjson.Encode(lists)
}
