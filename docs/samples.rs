//! Compiles and runs the code of the manual.
