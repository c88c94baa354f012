// A work-item takes one key of a block for the scores, and then some channels for the weighted values.
const float lowest = -0x1.fffffep127f;
const int item = get_local_id(0), first_row = $first_row;
__local float *queries = (__local float *)scratch, *weights = queries + $tile_rows * $depth;
__local float *scores = weights + $tile_rows * $block;
float sums[$tile_rows][$shares], peaks[$tile_rows], totals[$tile_rows];
for (int at = item; at < $tile_rows * $depth; at += $items)
  queries[at] = QUERY(min(first_row + at / $depth, $rows - 1), at % $depth);
$each_row {
  peaks[r] = lowest;
  totals[r] = 0.0f;
  $each_share sums[r][s] = 0.0f;
}
barrier(CLK_LOCAL_MEM_FENCE);
#pragma nounroll
for (int start = ($split) * $block; start < $keys; start += $splits * $block) {  // A span is one block here.
  int is_seen = 0;
  $each_row is_seen |= IS_VISIBLE(min(first_row + r, $rows - 1), start / $block);
  // A hidden block has no keys. Every work-item still meets every barrier, which some drivers need.
  const int count = is_seen ? min($block, $keys - start) : 0;
  for (int key = item; key < count; key += $items) {
    float products[$tile_rows];
    $each_row products[r] = 0.0f;
    for (int at = 0; at < $depth; at++) {
      float factor = KEY(start + key, at);
      $each_row products[r] = factor * queries[r * $depth + at] + products[r];
    }
    $each_row {
      float score = products[r], bias = BIAS(min(first_row + r, $rows - 1), start + key);
      score *= $scale;
      $masking
      scores[r * $block + key] = score;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  // Loops over rows are innermost. Mesa unrolls no others, and would keep their arrays in scratch memory.
  float earlier[$tile_rows];
  $each_row earlier[r] = peaks[r];
  for (int key = 0; key < count; key++) {
    $each_row peaks[r] = fmax(peaks[r], scores[r * $block + key]);
  }
  for (int key = item; key < count; key += $items) {
    $each_row weights[r * $block + key] = exp((scores[r * $block + key] - peaks[r]) * $beta);
  }
  $each_row {
    float decay = exp((earlier[r] - peaks[r]) * $beta);
    totals[r] *= decay;
    $each_share sums[r][s] *= decay;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int key = 0; key < count; key++) {
    $each_row totals[r] += weights[r * $block + key];
    $each_share {
      float factor = VALUE(start + key, min(item + s * $items, $channels - 1));
      $each_row sums[r][s] = factor * weights[r * $block + key] + sums[r][s];
    }
  }
}
$each_row if (first_row + r < $rows) {
  $each_share if (item + s * $items < $channels) OUTPUT(first_row + r, item + s * $items) = sums[r][s];
  if (item == 0) OUTPUT(first_row + r, $channels) = peaks[r];
  if (item == 0) OUTPUT(first_row + r, $channels + 1) = totals[r];
}
