"""What sgipool-compare and `make bench` share."""
