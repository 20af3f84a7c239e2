"""The config file, as strict and typed sections."""
