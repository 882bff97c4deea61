package posix

// The top 11 bits of an inode number are its tag. Live inodes have none, and each
// snapshot has one of its own, so no two inodes in view share a number.
const (
	tagShift = 53
	// MaxSnapshotTag is the highest tag of a snapshot. The lowest is 1.
	MaxSnapshotTag = 1<<(64-tagShift) - 3
	shadowTag      = MaxSnapshotTag + 1
	// SnapshotsDirTag marks the directories that list the snapshots.
	SnapshotsDirTag = MaxSnapshotTag + 2
)

// SnapshotsName is the unlisted name, in a client's root, that leads to the snapshots.
const SnapshotsName = ".snapshots"

// Tag returns the tag of an inode number.
func Tag(ino uint64) uint64 { return ino >> tagShift }

// Tagged returns the number of an inode under another tag.
func Tagged(tag, ino uint64) uint64 { return tag<<tagShift | Live(ino) }

// Live returns the number that an inode has, or had, outside snapshots.
func Live(ino uint64) uint64 { return ino & (1<<tagShift - 1) }

// Beside returns the number of an inode in the snapshot that has the other one.
func Beside(other, ino uint64) uint64 { return Tagged(Tag(other), ino) }

// Frozen reports whether an inode is in a snapshot, or lists them. It is read-only.
func Frozen(ino uint64) bool { return Tag(ino) != 0 && !IsShadow(ino) }

// SnapshotsDir is the directory whose entries are dir as each snapshot has it.
func SnapshotsDir(dir uint64) uint64 { return Tagged(SnapshotsDirTag, dir) }

// IsSnapshotsDir reports whether ino is a result of SnapshotsDir.
func IsSnapshotsDir(ino uint64) bool { return Tag(ino) == SnapshotsDirTag }

// Shadow numbers a hidden file, which keeps the bytes that only snapshots still use.
func Shadow(id uint64) uint64 { return Tagged(shadowTag, id) }

// IsShadow reports whether ino is a result of Shadow.
func IsShadow(ino uint64) bool { return Tag(ino) == shadowTag }
