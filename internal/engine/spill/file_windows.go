package spill

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

const folderVariable = "TMP"

// createUnnamed leaves the removal to Windows, which does it when the file is closed or the process ends.
func createUnnamed(folder string) (*os.File, error) {
	path := filepath.Join(folder, "asapd-spill-"+rand.Text())
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}

func diskSpace(folder string) (free, total int64, known bool) {
	path, err := windows.UTF16PtrFromString(folder)
	if err != nil {
		return 0, 0, false
	}
	var available, size uint64
	err = windows.GetDiskFreeSpaceEx(path, &available, &size, nil)
	return int64(available), int64(size), err == nil
}
