# What one unit of the base buys of each currency. These figures are an illustration.
base: EUR
# date: 2027-01-04   # the day that the rates are for; without it, the day this file last changed
rates:
  USD: 1.10
  INR: 90
  JPY: 160.5
