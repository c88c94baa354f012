"""Language models: .litertlm files, the loop that runs their decoder, and the text on either side of it."""
