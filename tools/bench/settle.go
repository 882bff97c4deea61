package bench

import (
	"os"

	"golang.org/x/sys/unix"
)

// Settle keeps one workload from slowing the next, by writing out its dirty pages.
// It also touches the free memory that the next will fill: a virtual machine gives
// idle pages back to its host, and their first use is then many times dearer.
func Settle(memory int64) error {
	unix.Sync()
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return os.NewSyscallError("sysinfo", err)
	}
	if memory = min(memory, int64(info.Freeram)*int64(info.Unit)/2); memory == 0 {
		return nil
	}
	pages, err := unix.Mmap(-1, 0, int(memory), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	return os.NewSyscallError("munmap", unix.Munmap(pages))
}
