//! Tools for testing code that offloads. They need the feature `test-util`.
