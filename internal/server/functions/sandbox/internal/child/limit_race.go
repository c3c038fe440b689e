//go:build race

package child

// dataLimit is none, since the race detector maps many times what the program uses.
const dataLimit = 1 << 62
