package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/mattn/go-isatty"
)

type secretCommands struct {
	remoteFlags

	Put    secretPut     `cmd:"" aliases:"set" help:"Set a secret to what is on standard input."`
	List   listCommand   `cmd:"" help:"List the secrets' names."`
	Delete deleteCommand `cmd:"" help:"Delete a secret."`
}

func (secretCommands) Help() string { return examples(`echo "$PAY_KEY" | duetime secret put PAY_KEY`) }

type secretPut struct{ itemName }

func (secretPut) Help() string {
	return "One line break at its end is dropped.\n\n" + secretCommands{}.Help()
}

func (c secretPut) Run(ctx context.Context, r *remote) error {
	if isatty.IsTerminal(os.Stdin.Fd()) {
		return usagef("pipe the value in, so that it is in no history: cat key.txt | duetime secret put %s", c.Name)
	}
	text, err := io.ReadAll(io.LimitReader(os.Stdin, 1<<17))
	if err != nil {
		return err
	} else if !utf8.Valid(text) {
		return usagef("the value is not UTF-8 text: put bytes in base64")
	}
	value := strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(string(text), "\uFEFF"), "\n"), "\r")
	return r.show(ctx, http.MethodPut, r.item(c.Name), encode(map[string]string{"value": value}))
}
