package transfer

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	receiptSize  = 16
	receiptSlots = 1 << 18
)

// receipts remembers which large files were found or made equal, so that a rerun need
// not read them. A receipt is a hash of both files' inode numbers, sizes and times,
// among them the change time, which no program can set. The table is a sparse file of
// fixed size. Whatever is lost from it, or cannot be written, only costs a comparison.
type receipts struct {
	open  sync.Once
	table *os.File
	// boot voids the receipts with a restart, which may have lost bytes and renumbered devices.
	boot []byte
}

func (r *receipts) usable() bool {
	r.open.Do(func() {
		dir, err := os.UserCacheDir()
		if err == nil {
			r.boot, err = os.ReadFile("/proc/sys/kernel/random/boot_id")
		}
		if dir = filepath.Join(dir, "dfs"); err == nil && os.MkdirAll(dir, 0o700) == nil {
			r.table, _ = os.OpenFile(filepath.Join(dir, "receipts"), os.O_RDWR|os.O_CREATE, 0o600)
		}
	})
	return r.table != nil
}

func (r *receipts) close() {
	if r.table != nil {
		r.table.Close()
	}
}

func (r *receipts) locate(from, to *info) (receipt [receiptSize]byte, offset int64) {
	hash := sha256.New()
	hash.Write(r.boot)
	for _, i := range []*info{from, to} {
		fmt.Fprintln(hash, i.device, i.Ino, i.Size, i.Mtime, i.Ctime)
		if i.device == 0 { // A power cut in the cluster makes holes, and stamps nothing.
			fmt.Fprintln(hash, i.Allocated)
		}
	}
	sum := hash.Sum(nil)
	return [receiptSize]byte(sum), int64(binary.BigEndian.Uint64(sum[receiptSize:])%receiptSlots) * receiptSize
}

func (r *receipts) has(from, to *info) bool {
	if !r.usable() {
		return false
	}
	var found [receiptSize]byte
	receipt, offset := r.locate(from, to)
	_, err := r.table.ReadAt(found[:], offset)
	return err == nil && found == receipt
}

func (r *receipts) add(from, to *info) {
	if finelyStamped(from) && finelyStamped(to) && r.usable() {
		receipt, offset := r.locate(from, to)
		_, _ = r.table.WriteAt(receipt[:], offset)
	}
}

// finelyStamped is false on filesystems whose times move in steps of 10 ms or more.
func finelyStamped(i *info) bool { return i.Ctime%int64(10*time.Millisecond) != 0 }
