package defaults

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMastersFileAsPeopleWriteIt(t *testing.T) {
	for _, text := range []string{"m1,m2:7", "m1, m2:7,\n", "\ufeffm1\r\nm2:7\r\n", "# masters\nm1 # rack 1\n\n#m3\nm2:7\n"} {
		addrs, err := parseMastersFile(text)
		require.NoError(t, err, "%q", text)
		require.Equal(t, []string{"m1:7400", "m2:7"}, addrs, "%q", text)
	}
	_, err := parseMastersFile("# m1\n")
	require.ErrorContains(t, err, "no master address")
}
