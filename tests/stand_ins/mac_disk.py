"""Usage: mac_disk.py STORE MOUNT_POINT

Mounts a file system that, like a Mac's, keeps each name as it was made and finds it in any case and Unicode form.
It prints a line once it is mounted.
"""

import os
import sys
import unicodedata

import mfusepy

STATUS_FIELDS = ("st_ino", "st_mode", "st_nlink", "st_uid", "st_gid", "st_size")


def folded(name):
    return unicodedata.normalize("NFD", name).casefold()


class MacDisk(mfusepy.Operations):
    use_ns = True

    def __init__(self, store):
        self.store = store

    def stored(self, path):
        current = self.store
        for name in filter(None, path.split("/")):
            names = os.listdir(current) if os.path.isdir(current) else []
            current = os.path.join(current, next((each for each in names if folded(each) == folded(name)), name))
        return current

    def init(self, path):
        print("mounted", flush=True)

    def getattr(self, path, fh=None):
        status = os.lstat(self.stored(path))
        times = {"st_atime": status.st_atime_ns, "st_mtime": status.st_mtime_ns, "st_ctime": status.st_ctime_ns}
        return {name: getattr(status, name) for name in STATUS_FIELDS} | times

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self.stored(path))]

    def mkdir(self, path, mode):
        os.mkdir(self.stored(path), mode)

    def rmdir(self, path):
        os.rmdir(self.stored(path))

    def unlink(self, path):
        os.unlink(self.stored(path))

    def rename(self, old, new):
        os.rename(self.stored(old), self.stored(new))

    def chmod(self, path, mode):
        os.chmod(self.stored(path), mode)

    def truncate(self, path, length, fh=None):
        os.truncate(self.stored(path), length)

    def open(self, path, flags):
        return os.open(self.stored(path), flags & (os.O_ACCMODE | os.O_TRUNC))

    def create(self, path, mode, fi=None):
        return os.open(self.stored(path), os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        os.close(fh)


if __name__ == "__main__":
    store, mount_point = sys.argv[1:]
    # The kernel must not remember names, since it does not know that two of them are one file.
    mfusepy.FUSE(MacDisk(store), mount_point, foreground=True, entry_timeout=0, attr_timeout=0, negative_timeout=0)
