// Package packet is the format of block bytes, on the wire and on disk.
//
// Block bytes are kept and sent as records: a 512-byte chunk followed by its
// checksum. Because disk and wire agree, an append is one contiguous write and
// a read is one contiguous sendfile. Records travel behind messages, which
// message.go defines and frame.go wraps.
package packet

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
)

const (
	// ChunkSize is the number of block bytes that one checksum covers.
	ChunkSize = 512
	// RecordSize is the size of a chunk with its checksum.
	RecordSize = ChunkSize + 4
	// MaxData is the most block bytes in one packet.
	MaxData = 1 << 20
	// MaxOffset bounds offsets in a block, so that sums of them cannot overflow.
	MaxOffset = 1 << 48
	// BatchRecords is how many records are moved at a time: 256 KiB, which
	// makes system calls few and stays in the processor's cache.
	BatchRecords = 256 << 10 / RecordSize
	// BatchData is the number of block bytes in BatchRecords.
	BatchData = BatchRecords * ChunkSize
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	order      = binary.LittleEndian
	zeroChunk  [ChunkSize]byte
)

// Pad rounds n up to whole chunks.
func Pad(n uint64) uint64 { return (n + ChunkSize - 1) &^ (ChunkSize - 1) }

// Encoded is the size of the records that hold n block bytes.
func Encoded(n uint64) int64 { return int64(Pad(n) / ChunkSize * RecordSize) }

// Decoded is the number of block bytes in the whole records among n bytes.
func Decoded(n int) uint64 { return uint64(n/RecordSize) * ChunkSize }

// checksum is the chunk's CRC32C, XORed with a mask that differs for every
// position in a block, so that intact bytes in the wrong place fail too.
func checksum(chunk []byte, block, offset uint64) uint32 {
	mask := uint32(block*0x9e3779b97f4a7c15>>32) + uint32(offset/ChunkSize+1)*0x85ebca6b
	return crc32.Checksum(chunk, castagnoli) ^ mask
}

// Encode appends the records for data, which starts at the aligned offset of
// block. A last partial chunk is padded with zeros.
func Encode(dst []byte, block, offset uint64, data []byte) []byte {
	for chunk := range slices.Chunk(data, ChunkSize) {
		dst = append(dst, chunk...)
		if len(chunk) < ChunkSize {
			dst = append(dst, zeroChunk[len(chunk):]...)
			chunk = dst[len(dst)-ChunkSize:]
		}
		dst = order.AppendUint32(dst, checksum(chunk, block, offset))
		offset += ChunkSize
	}
	return dst
}

// Intact reports whether records begins with the chunk at offset of block.
func Intact(records []byte, block, offset uint64) bool {
	return len(records) >= RecordSize &&
		checksum(records[:ChunkSize], block, offset) == order.Uint32(records[ChunkSize:])
}

// Verified is the number of block bytes in the intact prefix of records.
func Verified(records []byte, block, offset uint64) uint64 {
	var n uint64
	for ; Intact(records, block, offset+n); n += ChunkSize {
		records = records[RecordSize:]
	}
	return n
}
