"""Complete and corrupt tar archives for tests."""

import gzip
import io
import tarfile

MEMBER_BYTES = 2 * tarfile.BLOCKSIZE  # One header block and one data block.


def build_tar():
    """Return an uncompressed archive of three different games."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for point in "aa", "bb", "cc":
            contents = f"(;SZ[9];B[{point}])".encode()
            member = tarfile.TarInfo(f"{point}.sgf")
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return buffer.getvalue()


def build_gzip_with_wrong_crc():
    """Return an archive in which one move differs from the data that the CRC was computed from."""
    return gzip.compress(build_tar(), compresslevel=0).replace(b"B[bb]", b"B[bc]")
