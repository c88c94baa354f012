"""TensorFlow's own ops, which a converter with SELECT_TF_OPS stores as custom ops named Flex<op>."""
