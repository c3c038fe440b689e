package sandbox

// ownProgram names the running program, even if an upgrade has replaced its file.
func ownProgram() (string, error) { return "/proc/self/exe", nil }
