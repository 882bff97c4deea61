package agent

// Attending reports whether a leader has registered the chunkd and still talks to it.
func (a *Agent) Attending() bool { return a.attending.Load() }
