//! The arguments of the invocations that are neither turns nor commands.
