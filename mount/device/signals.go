package device

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// harmlessSignals do not end a process that has no handler for them.
const harmlessSignals = 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGCONT-1) | 1<<(unix.SIGURG-1) | 1<<(unix.SIGWINCH-1) |
	1<<(unix.SIGSTOP-1) | 1<<(unix.SIGTSTP-1) | 1<<(unix.SIGTTIN-1) | 1<<(unix.SIGTTOU-1)

// isDying reports whether a thread will never see the result of its call.
// One that we cannot see, such as the kernel's own pid 0, counts as alive.
func isDying(pid uint32) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && hasFatalSignal(string(status))
}

func hasFatalSignal(status string) bool {
	var pending, survivable uint64
	for line := range strings.Lines(status) {
		name, value, _ := strings.Cut(line, ":")
		mask, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
		switch name {
		case "SigPnd", "ShdPnd":
			pending |= mask
		case "SigBlk", "SigIgn", "SigCgt":
			survivable |= mask
		}
	}
	return pending&^survivable&^harmlessSignals != 0
}
