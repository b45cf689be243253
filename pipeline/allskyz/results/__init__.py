"""Reading a result, and what is made of one: p(z) for science, scores, and other formats."""
