"""The methods that make a part smaller, and the trials that judge them."""
