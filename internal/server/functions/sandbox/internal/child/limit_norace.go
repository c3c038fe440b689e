//go:build !race

package child

const dataLimit = processMemory
