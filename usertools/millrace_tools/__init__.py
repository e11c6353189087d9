"""The code behind millrace-devbind and millrace-hugepages. It is not an interface: only the commands are."""
