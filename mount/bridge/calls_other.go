//go:build !amd64

package bridge

import "golang.org/x/sys/unix"

var (
	renameCalls = []int{unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}
	chownCalls  = []int{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT}
)
