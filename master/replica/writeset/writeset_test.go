package writeset

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func parse(s Set) (writes []string, err error) {
	err = s.Each(func(key, value []byte) error {
		writes = append(writes, string(key)+"="+string(value))
		return nil
	})
	return writes, err
}

func TestLayoutAndRefusals(t *testing.T) {
	s := New(0, 0).Add([]byte("a"), []byte("12")).Add([]byte("bc"), nil)
	require.Equal(t, Set("\x01\x02\x00\x00\x00\x01a\x0212\x02bc\x00"), s)
	writes, err := parse(s)
	require.NoError(t, err)
	require.Equal(t, []string{"a=12", "bc="}, writes)

	for n := 1; n < len(s); n++ {
		_, err = parse(s[:n])
		require.ErrorIs(t, err, errMalformed)
	}
	_, err = parse(append(s, 0))
	require.ErrorIs(t, err, errMalformed)
	s[0] = 2
	_, err = parse(s)
	require.ErrorContains(t, err, "format version 2")
}
