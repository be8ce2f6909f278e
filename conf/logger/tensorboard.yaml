# TensorBoard is always on. The other options of this group add a logger beside it.
{}
