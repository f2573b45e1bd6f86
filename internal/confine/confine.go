// Package confine has the kernel take files, the network and new processes from a process.
package confine
