package compact

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"io"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// A composed block starts with a header that says whose bytes follow.
//
//	header: magic(8) version(4) length(4) deflated Manifest, zeros to the end of a chunk
const (
	headerMagic = "dfs-made\x01\x00\x00\x00"
	headerStart = len(headerMagic) + 4
	// maxManifest is far more than maxUses origins take.
	maxManifest = 16 << 20
)

func encodeHeader(manifest *pb.Manifest) ([]byte, error) {
	plain, err := manifest.MarshalVT()
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	deflater, _ := flate.NewWriter(&packed, flate.BestSpeed) // Only a bad level fails.
	_, err = deflater.Write(plain)
	if err := errors.Join(err, deflater.Close()); err != nil {
		return nil, err
	}
	header := make([]byte, packet.Pad(uint64(headerStart+packed.Len())))
	copy(header, headerMagic)
	binary.LittleEndian.PutUint32(header[len(headerMagic):], uint32(packed.Len()))
	copy(header[headerStart:], packed.Bytes())
	return header, nil
}

// headerSize tells from a block's first chunk how long its header is, or zero.
func headerSize(chunk []byte) uint64 {
	length := binary.LittleEndian.Uint32(chunk[len(headerMagic):])
	if !bytes.HasPrefix(chunk, []byte(headerMagic)) || length > maxManifest {
		return 0
	}
	return packet.Pad(uint64(headerStart) + uint64(length))
}

func decodeHeader(header []byte) (*pb.Manifest, error) {
	plain, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(header[headerStart:])), maxManifest))
	if err != nil {
		return nil, err
	}
	manifest := new(pb.Manifest)
	return manifest, manifest.UnmarshalVT(plain)
}
