// Lanes run along the rows. So keys and values are only broadcast, in whatever layout they have, and the softmax
// never looks across lanes.
const float$n lowest = -0x1.fffffep127f;
float$n queries[$depth + $lanes][$vectors], sums[$channels + $spare][$vectors], weights[$block][$vectors];
float$n peaks[$vectors], totals[$vectors], decays[$vectors], square[$lanes];
const int first_row = $first_row, rows = min($vectors * $lanes, $rows - first_row);
#pragma nounroll
for (int v = 0; v < $vectors; v++) {
  #pragma nounroll
  for (int next = 0; next < $depth; next += $lanes) {
    const int at = max(min(next, $depth - $lanes), 0);
    $each_row $each_lane square[row][lane] =
        QUERY(first_row + min(v * $lanes + row, rows - 1), $depth < $lanes ? min(lane, $depth - 1) : at + lane);
    $transpose_square
    $each_lane queries[at + lane][v] = square[lane] * $scale;
  }
}
#pragma nounroll
for (int at = 0; at < $channels + $spare; at++) $each_vector sums[at][v] = 0.0f;
$each_vector { peaks[v] = lowest; totals[v] = 0.0f; }
#pragma nounroll
for (int start = 0; start < $keys; start += $block) {
  if (start / $span % $splits != $split) continue;
  int is_seen = 0;
  #pragma nounroll
  for (int row = 0; row < rows; row++) {
    is_seen |= IS_VISIBLE(first_row + row, start / $mask_block);
    is_seen |= IS_VISIBLE(first_row + row, min(start + $mask_block, $keys - 1) / $mask_block);
  }
  if (!is_seen) continue;
  const int count = $keys % $block ? min($block, $keys - start) : $block;
  #pragma nounroll
  for (int key = 0; key < count; key += $unrolled) {
    float$n products[$unrolled][$vectors];
    $each_unrolled $each_vector products[u][v] = 0.0f;
    #pragma nounroll
    for (int at = 0; at < $depth; at++) $each_unrolled {
      float factor = KEY($keys % $unrolled ? min(start + key + u, $keys - 1) : start + key + u, at);
      $each_vector products[u][v] = factor * queries[at][v] + products[u][v];
    }
    $each_unrolled $each_vector weights[key + u][v] = products[u][v];
  }
  float$n greatest[$vectors];
  $each_vector greatest[v] = peaks[v];
  #pragma nounroll
  for (int key = 0; key < count; key++) {
    $prefetch_next
    $each_vector {
      float$n score = weights[key][v], bias;
      if ($has_bias_rows && rows == $vectors * $lanes) {
        bias = $bias_vector;
      } else {
        $each_lane bias[lane] = BIAS(first_row + min(v * $lanes + lane, rows - 1), start + key);
      }
      $masking
      weights[key][v] = score;
      greatest[v] = greatest[v] < score ? score : greatest[v];
    }
  }
  #pragma nounroll
  for (int key = count; key % $joined; key++) $each_vector weights[key][v] = -INFINITY;
  $each_vector {
    decays[v] = exponential$lanes((peaks[v] - greatest[v]) * $beta);
    totals[v] *= decays[v];
    peaks[v] = greatest[v];
  }
  #pragma nounroll
  for (int v = 0; v < $vectors; v++) {
    // Several keys at a time, as one wide vector, so that no step waits for the one before.
    float$n total = 0.0f, peak = peaks[v];
    #pragma nounroll
    for (int key = 0; key < count; key += $joined) {
      float$wide gaps = ((float$wide)($each_weight) - (float$wide)($each_peak)) * $beta;
      float$wide powers = power_of_two$wide(gaps * 1.44269504f);
      $keep_powers
    }
    totals[v] += total;
  }
  #pragma nounroll
  for (int channel = 0; channel < $channels; channel += $unrolled) {
    float$n products[$unrolled][$vectors];
    $each_unrolled $each_vector products[u][v] = sums[channel + u][v] * decays[v];
    #pragma nounroll
    for (int key = 0; key < count; key++) $each_unrolled {
      float factor = VALUE(start + key, $channels % $unrolled ? min(channel + u, $channels - 1) : channel + u);
      $each_vector products[u][v] = factor * weights[key][v] + products[u][v];
    }
    $each_unrolled $each_vector sums[channel + u][v] = products[u][v];
  }
}
$each_vector { sums[$channels][v] = peaks[v]; sums[$channels + 1][v] = totals[v]; }
#pragma nounroll
for (int v = 0; v < $vectors; v++) {
  #pragma nounroll
  for (int next = 0; next < $channels + 2; next += $stored) {
    const int at = min(next, $channels + 2 - $stored);
    $each_lane square[lane] = sums[at + lane][v];
    $transpose_square
    // Rows past the last repeat it.
    $each_row vstore$stored(square[row]$stored_part, 0, &OUTPUT(first_row + min(v * $lanes + row, rows - 1), at));
  }
}
