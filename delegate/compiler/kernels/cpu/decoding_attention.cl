// Lanes run along the axis in which each operand is contiguous: the channels of a key, and the keys of a channel.
const float$n lowest = -0x1.fffffep127f;
float$n queries[$rows][$depth / $lanes], sums[$channels][$rows], weights[$span / $lanes][$rows], totals[$rows];
float peaks[$rows], decays[$rows];
$each_row {
  #pragma nounroll
  for (int at = 0; at < $depth; at++) ((float *)queries[row])[at] = QUERY(row, at);
  #pragma nounroll
  for (int at = 0; at < $channels; at++) sums[at][row] = 0.0f;
  peaks[row] = lowest.s0;
  totals[row] = 0.0f;
}
#pragma nounroll
for (int start = ($split) * $span; start < $keys; start += $splits * $span) {
  // The first key of each vector that some row sees.
  int firsts[$span / $lanes], count = 0;
  #pragma nounroll
  for (int key = start; key < min(start + $span, $keys); key += $lanes) {
    int is_seen = 0;
    $each_row is_seen |= IS_VISIBLE(row, key / $block);
    firsts[count] = key;
    count += is_seen != 0;
  }
  if (!count) continue;
  #pragma nounroll
  for (int vector = 0; vector < count; vector++) {
    const int key = firsts[vector];
    #pragma nounroll
    for (int row = 0; row < $rows; row++) {
      float$n products[$lanes];
      $each_lane products[lane] = 0.0f;
      #pragma nounroll
      for (int at = 0; at < $depth / $lanes; at++) {
        // Over the rows, this comes to all the lines of the keys that are two vectors ahead.
        const int turn = row * ($depth / $lanes) + at;
        $each_key_line PREFETCH(&KEY(key + 2 * $lanes, 0) + (turn * $key_lines + line) * $line);
        $each_lane products[lane] = vload$n(at, &KEY(key + lane, 0)) * queries[row][at] + products[lane];
      }
      $add_lanes
      float$n score = products[0], bias = $bias;
      score *= $scale;
      $masking
      weights[vector][row] = score;
    }
  }
  #pragma nounroll
  for (int row = 0; row < $rows; row++) {
    float$n highest = lowest;
    #pragma nounroll
    for (int vector = 0; vector < count; vector++)
      highest = highest < weights[vector][row] ? weights[vector][row] : highest;
    float peak = peaks[row];
    $each_lane peak = peak < highest[lane] ? highest[lane] : peak;
    decays[row] = exponential1((peaks[row] - peak) * $beta);
    peaks[row] = peak;
    float$n total = totals[row] * decays[row];
    #pragma nounroll
    for (int vector = 0; vector < count; vector++)
      total += weights[vector][row] = exponential$lanes((weights[vector][row] - peak) * $beta);
    totals[row] = total;
  }
  #pragma nounroll
  for (int channel = 0; channel < $channels; channel += $unrolled) {
    float$n products[$unrolled][$rows];
    $each_unrolled $each_row products[u][row] = sums[channel + u][row] * decays[row];
    #pragma nounroll
    for (int vector = 0; vector < count; vector++) $each_unrolled {
      // Runs are too short for the processor to learn them.
      PREFETCH(&VALUE(firsts[vector], channel + u + $channels_ahead));
      float$n values = vload$n(0, &VALUE(firsts[vector], channel + u));
      $each_row products[u][row] = values * weights[vector][row] + products[u][row];
    }
    $each_unrolled $each_row sums[channel + u][row] = products[u][row];
  }
}
#pragma nounroll
for (int row = 0; row < $rows; row++) {
  #pragma nounroll
  for (int at = 0; at < $channels; at += $lanes) {
    float$n products[$lanes];
    $each_lane products[lane] = sums[at + lane][row];
    $add_lanes
    $each_lane OUTPUT(row, at + lane) = products[0][lane];
  }
  float total = 0.0f;
  $each_lane total += totals[row][lane];
  OUTPUT(row, $channels) = peaks[row];
  OUTPUT(row, $channels + 1) = total;
}
