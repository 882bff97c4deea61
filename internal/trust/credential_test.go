package trust

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func issue(t *testing.T, key *Key, credential Credential) *Key {
	restricted, err := key.Issue(credential)
	require.NoError(t, err)
	return restricted
}

func TestCredentialFile(t *testing.T) {
	key, file := NewKey(), filepath.Join(t.TempDir(), "team")
	want := Credential{ID: 1 << 63, Name: "team", Root: 7, ReadOnly: true, User: &User{0, 5}}
	require.NoError(t, issue(t, key, want).Save(file))
	restricted, err := LoadKey(file)
	require.NoError(t, err)
	require.Equal(t, &want, restricted.Credential())
	addr, _ := greeter(t, key)
	converse(t, restricted, addr)

	_, err = restricted.Issue(want)
	require.ErrorIs(t, err, ErrNeedsKey)
	for _, length := range []int{20, 60, 200, len(restricted.text) - 4} {
		require.NoError(t, os.WriteFile(file, []byte(restricted.text[:length]), 0o600))
		_, err = LoadKey(file)
		require.ErrorIs(t, err, errDamaged)
	}
}

func TestCredentialCannotServe(t *testing.T) {
	key := NewKey()
	for _, client := range []*Key{key, issue(t, key, Credential{ID: 2})} {
		addr, _ := greeter(t, issue(t, key, Credential{ID: 1}))
		_, err := client.Dial(t.Context(), addr)
		require.ErrorIs(t, err, errNoServer)
	}
}
