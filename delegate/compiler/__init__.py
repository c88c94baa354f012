"""From a partition's graph to a plan. It knows no device: `Target` describes one, and `pipeline` has the stages."""
