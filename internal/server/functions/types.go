package functions

import _ "embed"

// Types is the declarations that an editor needs, in TypeScript.
//
//go:embed duetime.d.ts
var Types string
