//go:build !windows

package spill

import (
	"os"

	"golang.org/x/sys/unix"
)

const folderVariable = "TMPDIR"

func createUnnamed(folder string) (*os.File, error) {
	file, err := os.CreateTemp(folder, "asapd-spill-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func diskSpace(folder string) (free, total int64, known bool) {
	var disk unix.Statfs_t
	err := unix.Statfs(folder, &disk)
	blockSize := int64(disk.Bsize) //nolint:unconvert // Its type differs between systems.
	return int64(disk.Bavail) * blockSize, int64(disk.Blocks) * blockSize, err == nil
}
