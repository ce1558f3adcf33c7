#include "thrust_test.cu"
