package sqlitestore_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func mount(t *testing.T, source, target, system string, flags uintptr, options string) {
	if err := syscall.Mount(source, target, system, flags, options); err != nil {
		t.Skipf("this user cannot mount here: %v", err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(target, 0)) })
}

func TestAFileThatIsMountedByItselfIsRefused(t *testing.T) {
	outside, inside := newPath(t), newPath(t)
	require.NoError(t, os.WriteFile(outside, nil, 0o600))
	require.NoError(t, os.WriteFile(inside, nil, 0o600))
	mount(t, outside, inside, "", syscall.MS_BIND, "")
	_, err := sqlitestore.Open(t.Context(), inside)
	require.ErrorContains(t, err, "mount its directory")
}

func TestAVolumeIsAccepted(t *testing.T) {
	outside, inside := newPath(t), t.TempDir()
	require.NoError(t, open(t, outside).Close())
	mount(t, filepath.Dir(outside), inside, "", syscall.MS_BIND, "")
	must(SendMail.Enqueue(t.Context(), newQueue(t, open(t, filepath.Join(inside, "jobs.db"))), Mail{}))
}

func TestAnOverlayIsAccepted(t *testing.T) {
	image, merged := newPath(t), t.TempDir()
	require.NoError(t, open(t, image).Close())
	mount(t, "overlay", merged, "overlay", 0, "lowerdir="+filepath.Dir(image)+",upperdir="+t.TempDir()+",workdir="+t.TempDir())
	must(SendMail.Enqueue(t.Context(), newQueue(t, open(t, filepath.Join(merged, "jobs.db"))), Mail{}))
}
