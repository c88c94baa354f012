// Each work-group is a worker. The hint stops a driver from vectorising the code again, which can take three quarters of
// its time to build.
__kernel __attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(float16)))
void run(__global uchar *arena, __global uchar *constants, int table_line, int limit) {
  work(arena, constants, table_line, limit, get_group_id(0), get_num_groups(0));
}
