"""Everything that touches the live kernel: its main thread, its namespace and its sockets."""
